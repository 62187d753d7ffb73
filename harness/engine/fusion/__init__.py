"""The parts of a block in few kernels, where transformers spells each out in many."""
