"""The explorer's page, styles and ES modules, which are served as they are. `main.js` starts them."""
