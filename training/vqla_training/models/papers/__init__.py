"""The models of Surgical-VQLA (Bai et al., 2023) and DMPL (Zhang et al., 2024), and those they compare with.

Tokens are [B, Q, T, W]: frames, questions, tokens, width. What depends on the frame alone has one question, and
what depends on the question alone may have one frame, so broadcasting does each piece of work once.
"""
