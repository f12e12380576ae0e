from setuptools import setup

from gradsmith.build_step import BuildOps, OpFile

setup(
    ext_modules=[OpFile("activations", "activations/ops.yaml")],
    cmdclass={"build_ext": BuildOps},
    options={"bdist_wheel": {"py_limited_api": "cp311"}},
)
