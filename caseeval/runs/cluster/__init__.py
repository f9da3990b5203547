"""The same trials on Dask, in shards."""
