"""What an operator can ask. The CLI and chat only parse the question and render the answer."""
