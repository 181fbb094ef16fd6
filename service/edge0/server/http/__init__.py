"""OpenAI's and Anthropic's HTTP interfaces, as translations into calls of the gRPC servicer.

Imported only if HTTP is asked for.
"""
