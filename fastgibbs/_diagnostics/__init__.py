"""Have the chains mixed, and which modes did they miss?"""
