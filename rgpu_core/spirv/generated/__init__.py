"""Tables written by scripts/generate_grammar.py. Import their content from `rgpu_core.spirv.grammar`."""
