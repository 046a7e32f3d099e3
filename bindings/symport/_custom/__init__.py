"""Users' own symbolics, shape rules, kernels and plug-ins."""
