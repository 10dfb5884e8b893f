"""What the code under test is given: designed and random inputs, their domain, and shrinking."""
