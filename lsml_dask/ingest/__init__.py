"""From a listing of the source to segments and tables of metadata, reusing what the store already holds."""
