"""Values that come back as themselves: annotations become shapes, and shapes make bytes."""
