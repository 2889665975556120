"""Models and adapters in llama.cpp's format. Its own converter is no package to depend on."""
