"""Users' files in, validated once; tables and model files out."""
