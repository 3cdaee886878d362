"""Several boxes that share one external PostgreSQL: founding, joining and revoking."""
