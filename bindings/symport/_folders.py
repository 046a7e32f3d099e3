"""Where symport and PyTorch lie, by which their frames are told from the user's."""

import os

import torch

OWN_FOLDER = os.path.dirname(__file__) + os.sep
TORCH_FOLDER = os.path.dirname(torch.__file__) + os.sep
