# The last line is indented with a tab.
openapi: 3.0.3
info: {title: Claims, version: '1'}
paths:
	/claims: {}
