"""Reading and writing files: storage, the cache, tables, weights and downloads."""
