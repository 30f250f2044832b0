from . import gradients as gradients
from . import message_gradients as message_gradients
