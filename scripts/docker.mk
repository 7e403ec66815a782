# make image   the images agent-init, berth-runtime and berth-app; scripts/image explains BASE and SDK

.PHONY: image

image: export AGENT_INIT_CACHE := $(AGENT_INIT_CACHE)
image: build/agent-init
	$(Q)scripts/image binary agent-init --quiet
	$(Q)scripts/image runtime berth-runtime --quiet
	$(Q)scripts/image app berth-app --quiet
