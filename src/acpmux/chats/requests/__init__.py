"""An agent's permission requests and questions, and the policies that answer them."""
