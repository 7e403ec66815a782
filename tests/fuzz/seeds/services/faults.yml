services: [{name: a, command: [], redy: {}}, {name: a, ready: {file: x, mount: y}}, 7]
