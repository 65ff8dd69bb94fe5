"""What explanations are read from: the rules and tables of one instant, from a store or from a rule file."""
