"""Links variants from a base module or from any SPIR-V file. `pipeline` defines the order of the passes."""
