"""The stages of a refresh, each a function of a `Run`. The command line and the DAG only order them."""
