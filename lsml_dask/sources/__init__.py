"""What SOURCE can be: a folder, a catalogue or arrays, each listed in one form and loaded in batches."""
