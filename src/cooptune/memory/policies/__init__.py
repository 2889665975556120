"""The bundled memory policies, and finding one by its name."""
