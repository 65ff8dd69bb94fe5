"""Why a fact holds, why it does not, and pictures of both."""
