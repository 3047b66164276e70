"""Tables as people save them: their formats, their columns, and the items that their ids name."""
