"""Why a fact holds, why it does not, and pictures of both.

explainer.py takes the questions. evidence/ has the rules and tables of one instant, from which why/ and why_not/ build
the `Step`s of a proof or a `Diagnosis`. formats/ draws those, and answers.py gives them to users with the ways to draw.
"""
