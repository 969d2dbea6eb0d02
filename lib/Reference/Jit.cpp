// Upstream's ExecutionEngine compiles code of its own to start and to end, and LLVM's standard
// pipelines look for much that a loop nest lacks. Either takes longer than a small program does.
#include "Jit.h"

#include "mlir/Target/LLVMIR/Export.h"
#include "llvm/ExecutionEngine/Orc/AbsoluteSymbols.h"
#include "llvm/ExecutionEngine/Orc/CompileUtils.h"
#include "llvm/ExecutionEngine/Orc/LLJIT.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/Passes/PassBuilder.h"
#include "llvm/Support/TargetSelect.h"

using namespace llvm;

namespace luminal::cpu {
namespace {

constexpr StringLiteral quickPasses = "always-inline,function(early-cse)";
// No vectoriser: LLVM 22's computes wild addresses for the guarded reads of nested pads.
constexpr StringLiteral optimisingPasses =
    "always-inline,function(early-cse,simplifycfg,instcombine<no-verify-fixpoint>,"
    "loop-mssa(loop-rotate,licm))";

Expected<orc::JITTargetMachineBuilder> describeHost() {
  [[maybe_unused]] static bool isInitialised =
      !InitializeNativeTarget() && !InitializeNativeTargetAsmPrinter();
  Expected<orc::JITTargetMachineBuilder> host = orc::JITTargetMachineBuilder::detectHost();
  // Their conversion to bf16 flushes subnormals, and LLVM uses it even to select between two.
  if (host && host->getTargetTriple().isX86())
    host->addFeatures({"-avx512bf16", "-avxneconvert"});
  return host;
}

/// Stores the numbers of a nested aggregate one by one, so that it never exists whole.
void storeWords(IRBuilder<> &builder, Value *value, Value *words, uint64_t &count) {
  Type *type = value->getType();
  if (!type->isAggregateType()) {
    builder.CreateStore(value, builder.CreateConstGEP1_64(builder.getInt64Ty(), words, count++));
    return;
  }
  uint64_t parts = type->isArrayTy() ? type->getArrayNumElements() : type->getStructNumElements();
  for (unsigned part = 0; part < parts; ++part)
    storeWords(builder, builder.CreateExtractValue(value, part), words, count);
}

/// Gives the routine's name to an `Entry` that it will be inlined into.
void wrap(Function &routine) {
  IRBuilder<> builder(routine.getContext());
  auto *type = FunctionType::get(builder.getVoidTy(), {builder.getPtrTy(), builder.getPtrTy()},
                                 /*isVarArg=*/false);
  Function *entry = Function::Create(type, GlobalValue::ExternalLinkage, "", routine.getParent());
  entry->takeName(&routine);
  entry->setDoesNotThrow();
  routine.setLinkage(GlobalValue::InternalLinkage);
  routine.addFnAttr(Attribute::AlwaysInline);

  builder.SetInsertPoint(BasicBlock::Create(routine.getContext(), "", entry));
  SmallVector<Value *> words;
  for (Argument &word : routine.args())
    words.push_back(builder.CreateLoad(
        word.getType(),
        builder.CreateConstGEP1_64(builder.getInt64Ty(), entry->getArg(0), word.getArgNo())));
  Value *outputs = builder.CreateCall(&routine, words);
  if (uint64_t count = 0; !outputs->getType()->isVoidTy())
    storeWords(builder, outputs, entry->getArg(1), count);
  builder.CreateRetVoid();
}

Error runPasses(Module &code, StringRef pipeline, TargetMachine &machine) {
  LoopAnalysisManager loops;
  FunctionAnalysisManager functions;
  CGSCCAnalysisManager calls;
  ModuleAnalysisManager modules;
  PassBuilder builder(&machine);
  builder.registerModuleAnalyses(modules);
  builder.registerCGSCCAnalyses(calls);
  builder.registerFunctionAnalyses(functions);
  builder.registerLoopAnalyses(loops);
  builder.crossRegisterProxies(loops, functions, calls, modules);
  ModulePassManager passes;
  if (Error error = builder.parsePassPipeline(passes, pipeline))
    return error;
  passes.run(code, modules);
  return Error::success();
}

Expected<std::unique_ptr<MemoryBuffer>> compile(Module &code, bool optimise) {
  Expected<orc::JITTargetMachineBuilder> host = describeHost();
  if (!host)
    return host.takeError();
  host->setCodeGenOptLevel(optimise ? CodeGenOptLevel::Less : CodeGenOptLevel::None);
  host->setRelocationModel(Reloc::PIC_).setCodeModel(CodeModel::Small);
  Expected<std::unique_ptr<TargetMachine>> machine = host->createTargetMachine();
  if (!machine)
    return machine.takeError();
  code.setDataLayout((*machine)->createDataLayout());
  code.setTargetTriple((*machine)->getTargetTriple());
  if (Error error = runPasses(code, optimise ? optimisingPasses : quickPasses, **machine))
    return error;
  return orc::SimpleCompiler(**machine)(code);
}

} // namespace

Jit::Jit() = default;
Jit::~Jit() = default;

Expected<std::unique_ptr<Jit>> Jit::create(ArrayRef<HostFunction> host) {
  Expected<orc::JITTargetMachineBuilder> machine = describeHost();
  if (!machine)
    return machine.takeError();
  std::unique_ptr<Jit> self(new Jit);
  orc::LLJITBuilder builder;
  builder.setJITTargetMachineBuilder(std::move(*machine))
      .setPlatformSetUp(orc::setUpInactivePlatform);
  if (Error error = builder.create().moveInto(self->linker))
    return error;
  orc::SymbolMap symbols;
  for (auto [name, address] : host)
    symbols[self->linker->mangleAndIntern(name)] = {orc::ExecutorAddr::fromPtr(address),
                                                    JITSymbolFlags::Exported};
  if (Error error = self->linker->getMainJITDylib().define(orc::absoluteSymbols(symbols)))
    return error;
  return self;
}

Error Jit::add(mlir::ModuleOp module, bool optimise, std::vector<Entry> &entries) {
  LLVMContext context;
  context.setDiscardValueNames(true);
  std::unique_ptr<Module> code =
      mlir::translateModuleToLLVMIR(module, context, "routines", /*disableVerification=*/true);
  if (!code)
    return createStringError("the routines have no translation to LLVM IR");
  SmallVector<Function *> routines;
  SmallVector<std::string> names;
  for (Function &function : *code) {
    if (!function.isDeclaration()) {
      routines.push_back(&function);
      names.push_back(function.getName().str());
    } else if (function.getReturnType()->isPointerTy() && !function.isIntrinsic()) {
      // This is the allocator. Loads can leave a loop only if its stores go elsewhere.
      function.setReturnDoesNotAlias();
    }
  }
  for (Function *routine : routines)
    wrap(*routine);

  Expected<std::unique_ptr<MemoryBuffer>> object = compile(*code, optimise);
  if (!object)
    return object.takeError();
  if (Error error = linker->addObjectFile(std::move(*object)))
    return error;
  for (StringRef name : names) {
    Expected<orc::ExecutorAddr> address = linker->lookup(name);
    if (!address)
      return address.takeError();
    entries.push_back(address->toPtr<Entry>());
  }
  return Error::success();
}

} // namespace luminal::cpu
