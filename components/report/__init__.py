"""What a change will do to each cluster, for a reviewer: `review` finds out, `markdown` and `text` tell."""
