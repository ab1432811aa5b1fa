using System;
using Culvert.Networking;
using UnityEngine;

namespace Culvert.Unity
{
    /// <summary>Owns the program's one session: it updates it each frame, and disposes of it before its threads could outlive the game.</summary>
    [AddComponentMenu("")]
    [DefaultExecutionOrder(-100)]
    public sealed class CulvertRuntime : MonoBehaviour
    {
        /// <summary>What a WebGL build is told.</summary>
        public const string WebGLUnsupported = "Culvert's pipes do not work in a WebGL build, which has no sockets or threads. On the web, use Culvert's browser SDK.";

        private static PipeSession? session;

        /// <summary>Whether this platform can have pipes.</summary>
        public static bool IsSupported => Application.platform != RuntimePlatform.WebGLPlayer;

        /// <summary>The session that every pipe component shares. It lasts until the game quits or leaves Play mode.</summary>
        public static PipeSession Session
        {
            get
            {
                if (session == null)
                {
                    session = new PipeSession(Log);
                    DontDestroyOnLoad(new GameObject("Culvert", typeof(CulvertRuntime)) { hideFlags = HideFlags.HideInHierarchy });
                }
                return session;
            }
        }

        // With domain reloading off, statics survive from one Play to the next.
        [RuntimeInitializeOnLoadMethod(RuntimeInitializeLoadType.SubsystemRegistration)]
        private static void Begin()
        {
            Stop();
#if UNITY_EDITOR
            UnityEditor.AssemblyReloadEvents.beforeAssemblyReload -= Stop;
            UnityEditor.AssemblyReloadEvents.beforeAssemblyReload += Stop;
#endif
        }

        private static void Stop()
        {
            session?.Dispose();
            session = null;
        }

        private static void Log(Exception e)
        {
            if (e is CulvertException)
            {
                Debug.LogWarning($"Culvert: {e.Message}");
            }
            else
            {
                Debug.LogException(e);
            }
        }

        private void Update() => session?.Update();

        // Unity destroys this object on quitting and on leaving Play mode.
        private void OnDestroy() => Stop();
    }
}
