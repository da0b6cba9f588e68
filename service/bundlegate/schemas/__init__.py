"""Walking, compiling and comparing JSON Schemas, and the contract's own at run time."""
