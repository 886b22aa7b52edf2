"""The methods of `Dataset`, a family to a file. They check their arguments, and add a stage."""
