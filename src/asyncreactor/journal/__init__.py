"""What a run stores, and the fold from those records to its state. No I/O."""
