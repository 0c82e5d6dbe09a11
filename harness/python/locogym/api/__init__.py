"""The functions and results of `import locogym`. They drive the program, which has every rule."""
