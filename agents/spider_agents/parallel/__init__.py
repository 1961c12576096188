"""Jobs in local processes or on Ray. It knows nothing of agents or runs."""
