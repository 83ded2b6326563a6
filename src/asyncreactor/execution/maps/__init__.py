"""Maps: their pages, the passes over them, and sharing those with other workers."""
