using System;
using System.IO;
using System.Linq;
using System.Reflection;
using System.Threading.Tasks;

namespace Culvert.Tests
{
    /// <summary>
    /// Runs the public static methods, plain or async, whose full names start with the first argument, such as "JsonTests" or
    /// "JsonTests.RoundTrips". With none, it runs those of every class whose name ends in "Tests".
    /// </summary>
    internal static class Program
    {
        /// <summary>The repository's root, as seen from sdk/csharp/artifacts/bin/PROJECT/TARGET.</summary>
        public static string Repository => Path.GetFullPath(Path.Combine(AppContext.BaseDirectory, "../../../../../.."));

        private static async Task<int> Main(string[] args)
        {
            var tests = typeof(Program).Assembly.GetTypes()
                .SelectMany(type => type.GetMethods(BindingFlags.Public | BindingFlags.Static | BindingFlags.DeclaredOnly), (type, method) => (type, method, name: $"{type.Name}.{method.Name}"))
                .Where(test => args.Length > 0 ? test.name == args[0] || test.type.Name == args[0] : test.type.Name.EndsWith("Tests", StringComparison.Ordinal))
                .ToList();
            int failed = 0;
            foreach (var (_, method, name) in tests)
            {
                try
                {
                    await (method.Invoke(null, method.GetParameters().Length == 0 ? null : new object[] { args.Skip(1).ToArray() }) as Task ?? Task.CompletedTask);
                    Console.WriteLine($"ok {name}");
                }
                catch (Exception e)
                {
                    failed++;
                    Console.Error.WriteLine($"FAIL {name}: {(e as TargetInvocationException)?.InnerException ?? e}");
                }
            }
            Console.WriteLine($"{tests.Count - failed} of {tests.Count} passed");
            return Examples.MonoExit.With(failed == 0 && tests.Count > 0 ? 0 : 1);
        }
    }
}
