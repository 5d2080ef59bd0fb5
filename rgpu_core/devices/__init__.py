"""Device profiles, and the Vulkan features and extensions that a module requires."""
