#nullable enable
using System;
using System.Collections.Generic;
using System.Threading;
using System.Threading.Tasks;
using Culvert.Networking;
using Culvert.Unity;
using UnityEngine;

namespace Culvert.Samples
{
    /// <summary>Takes a pasted ticket, and shows what <see cref="SelfTest"/> finds in this build.</summary>
    public sealed class SelfTestScreen : MonoBehaviour
    {
        private readonly CancellationTokenSource closing = new();
        private Task<IReadOnlyList<string>>? run;
        private string ticket = "", result = "Paste what \"culvert token\" printed, and press Run.";

        private void Update()
        {
            if (run is { IsCompleted: true })
            {
                result = string.Join("\n", run.Result);
                Debug.Log(result);
                run = null;
            }
        }

        private void OnGUI()
        {
            GUI.skin.label.richText = false;
            ticket = GUI.TextArea(new Rect(10, 10, 700, 200), ticket);
            if (GUI.Button(new Rect(10, 220, 120, 25), "Run") && run == null && CulvertRuntime.IsSupported)
            {
                result = "Running...";
                run = SelfTest.RunAsync(ticket, closing.Token);
            }
            GUI.Label(new Rect(10, 255, 700, 300), CulvertRuntime.IsSupported ? result : CulvertRuntime.WebGLUnsupported);
        }

        // The test's threads must not outlive the scene.
        private void OnDestroy()
        {
            closing.Cancel();
            Task.WaitAny(new[] { run ?? Task.CompletedTask }, TimeSpan.FromSeconds(5));
            closing.Dispose();
        }
    }
}
