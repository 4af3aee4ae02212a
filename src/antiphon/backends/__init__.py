"""Model APIs behind one interface, and the embedded model."""
