using System;
using System.Collections.Generic;
using Culvert.Tests.Scripted;

namespace Culvert.Tests
{
    internal static class ScenarioTests
    {
        public static void EverySharedScenarioPasses()
        {
            var failures = new List<string>();
            foreach (string name in Runner.Scenarios.Keys)
            {
                try
                {
                    using var runner = new Runner();
                    runner.Play($"after {name}", "quiet 20");
                }
                catch (Exception e)
                {
                    failures.Add($"{name}: {(e is InvalidOperationException ? e.Message : e.ToString())}");
                }
            }
            Console.WriteLine($"{Runner.Scenarios.Count} scenarios");
            Check.That(Runner.Scenarios.Count > 0 && failures.Count == 0, string.Join("\n", failures));
        }
    }
}
