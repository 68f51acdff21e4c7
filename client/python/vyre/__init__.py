"""Arrays and kernels on a GPU that many processes share."""
