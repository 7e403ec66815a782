name: Bad
name: 7
capabilites:
hide: []
capabilities: [filesystem:wirte:/tmp, filesystem:write:../x, network:connect:0, x]
