"""A cluster's records for `nodeherd plan`, from files or from the API server."""
