"""Where modifiers are attached, and the wrappers that change the flow of steps."""
