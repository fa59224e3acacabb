"""The model of animals: a finder, a backbone for crops, and a prototype for each species."""
