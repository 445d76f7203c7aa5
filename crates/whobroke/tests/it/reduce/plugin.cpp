// A pass plugin with two planted bugs. Both passes run at the end of the optimisation pipeline.

#include "llvm/IR/InstIterator.h"
#include "llvm/IR/PassManager.h"
#include "llvm/Passes/PassBuilder.h"
#include "llvm/Plugins/PassPlugin.h"

using namespace llvm;

static bool hasOperand(Instruction &I, unsigned Opcode, uint64_t Value) {
  auto *Constant = I.getOpcode() == Opcode ? dyn_cast<ConstantInt>(I.getOperand(1)) : nullptr;
  return Constant && Constant->equalsInt(Value);
}

// Turns `x ^ 12345` into `x ^ 12344`.
struct BadFoldPass : PassInfoMixin<BadFoldPass> {
  PreservedAnalyses run(Function &F, FunctionAnalysisManager &) {
    for (Instruction &I : instructions(F))
      if (hasOperand(I, Instruction::Xor, 12345))
        I.setOperand(1, ConstantInt::get(I.getType(), 12344));
    return PreservedAnalyses::none();
  }
};

// These fault, in functions that have no name once the plugin is stripped.
static int *volatile Nowhere;
static void faultHere() { *Nowhere = 1; }
static void faultThere() { *Nowhere = 2; }

// Dies of `x * 777`, and with other words of `x * 999`. `x * 555` and `x * 333` each make it fault.
struct FragilePass : PassInfoMixin<FragilePass> {
  PreservedAnalyses run(Function &F, FunctionAnalysisManager &) {
    for (Instruction &I : instructions(F)) {
      if (hasOperand(I, Instruction::Mul, 777))
        report_fatal_error("cannot lower this product");
      if (hasOperand(I, Instruction::Mul, 999))
        report_fatal_error("another bug");
      if (hasOperand(I, Instruction::Mul, 555))
        faultHere();
      if (hasOperand(I, Instruction::Mul, 333))
        faultThere();
    }
    return PreservedAnalyses::all();
  }
};

static void registerPasses(PassBuilder &Builder) {
  Builder.registerPipelineParsingCallback([](StringRef Name, FunctionPassManager &Passes, auto) {
    if (Name == "bad-fold")
      Passes.addPass(BadFoldPass());
    if (Name == "fragile")
      Passes.addPass(FragilePass());
    return Name == "bad-fold" || Name == "fragile";
  });
  Builder.registerOptimizerLastEPCallback([](ModulePassManager &Passes, auto...) {
    Passes.addPass(createModuleToFunctionPassAdaptor(BadFoldPass()));
    Passes.addPass(createModuleToFunctionPassAdaptor(FragilePass()));
  });
}

extern "C" PassPluginLibraryInfo llvmGetPassPluginInfo() {
  return {LLVM_PLUGIN_API_VERSION, "planted", "1", registerPasses};
}
