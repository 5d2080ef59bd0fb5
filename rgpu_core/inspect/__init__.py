"""Analysis of a linked module: reflection, size attribution, disassembly and diffs."""
