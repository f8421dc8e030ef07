"""From predictions to tables: frames, events and summaries."""
