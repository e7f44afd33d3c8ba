"""The command line. Only this layer prints results and picks exit codes."""
