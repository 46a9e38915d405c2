"""Generative models of images: the VAE, LIMA, the SVAE and the kVAE.

Inside them an image is [C, N] floats in [0, 1]: channels, then pixels. With the long axis last,
XLA vectorises the likelihoods.
"""
