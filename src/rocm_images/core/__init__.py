"""Pure data and decisions: no engine, network or clock."""
